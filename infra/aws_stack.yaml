AWSTemplateFormatVersion: "2010-09-09"
# bucket_policy.json gives the roles their access to the bucket.
Description: The bucket, the image repository and the two roles of a shadowgraph cluster.

Parameters:
  BucketName:
    Type: String
  Platform:
    Type: String
    Description: ec2 for ray_cluster.yaml, or eks for KubeRay with EKS Pod Identity.
    AllowedValues: [ec2, eks]
    Default: ec2

Conditions:
  OnEc2: {"Fn::Equals": [{Ref: Platform}, ec2]}

Resources:
  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BucketName: {Ref: BucketName}
      BucketEncryption:
        ServerSideEncryptionConfiguration: [{ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}}]
      # A worker that is lost in mid-upload leaves parts behind, which no listing shows.
      LifecycleConfiguration:
        Rules: [{Status: Enabled, AbortIncompleteMultipartUpload: {DaysAfterInitiation: 7}}]
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: shadowgraph-head
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [sts:AssumeRole, sts:TagSession]
            Principal: {Service: {"Fn::If": [OnEc2, ec2.amazonaws.com, pods.eks.amazonaws.com]}}

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: shadowgraph-worker
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [sts:AssumeRole, sts:TagSession]
            Principal: {Service: {"Fn::If": [OnEc2, ec2.amazonaws.com, pods.eks.amazonaws.com]}}

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Condition: OnEc2
    Properties: {InstanceProfileName: shadowgraph-head, Roles: [{Ref: HeadRole}]}

  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Condition: OnEc2
    Properties: {InstanceProfileName: shadowgraph-worker, Roles: [{Ref: WorkerRole}]}

  Images:
    Type: AWS::ECR::Repository
    Condition: OnEc2
    Properties: {RepositoryName: shadowgraph, EmptyOnDelete: true}

  PullImages:
    Type: AWS::IAM::Policy
    Condition: OnEc2
    Properties:
      Roles: [{Ref: HeadRole}, {Ref: WorkerRole}]
      PolicyName: pull-images
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ecr:GetAuthorizationToken
            Resource: "*"
          - Effect: Allow
            Action: [ecr:BatchCheckLayerAvailability, ecr:BatchGetImage, ecr:GetDownloadUrlForLayer]
            Resource: {"Fn::GetAtt": [Images, Arn]}

  # The head starts workers, and can end or retag only this cluster's instances.
  Autoscaling:
    Type: AWS::IAM::RolePolicy
    Condition: OnEc2
    Properties:
      RoleName: {Ref: HeadRole}
      PolicyName: ray-autoscaler
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["ec2:Describe*", ec2:RunInstances]
            Resource: "*"
          - Effect: Allow
            Action: ec2:CreateTags
            Resource: "*"
            Condition: {StringEquals: {"ec2:CreateAction": RunInstances}}
          - Effect: Allow
            Action: [ec2:CreateTags, ec2:TerminateInstances]
            Resource: "*"
            Condition: {StringEquals: {"aws:ResourceTag/ray-cluster-name": shadowgraph}}
          - Effect: Allow
            Action: ssm:GetParameters
            Resource: "arn:aws:ssm:*::parameter/aws/service/deeplearning/*"
          - Effect: Allow
            Action: iam:PassRole
            Resource: [{"Fn::GetAtt": [WorkerRole, Arn]}, {"Fn::GetAtt": [HeadRole, Arn]}]
          - Effect: Allow
            Action: iam:CreateServiceLinkedRole
            Resource: "*"
            Condition: {StringEquals: {"iam:AWSServiceName": spot.amazonaws.com}}
