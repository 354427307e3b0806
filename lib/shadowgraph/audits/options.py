"""The options that the command line and the Python functions share."""

from shadowgraph.audits.settings import RunSettings, SweepSettings
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.options import options_of
from shadowgraph.scoring.settings import ScoreSettings
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.targets.settings import LoadingSettings
from shadowgraph.verdict.settings import GateSettings

_OF_ANY_RUN = (
    options_of(ReferenceSettings, "classes", "task", "person", group="groups")
    | options_of(ScoreSettings, "fpr", "set_aside", "what_if", "summary_only")
    | options_of(GateSettings, "max_auc", "max_tpr", "max_group_tpr", gate_attack="attack")
    | options_of(RunSettings, "owner", "auditor", "purpose")
)
SCORE = options_of(ScoreSettings, "truth", "prior") | _OF_ANY_RUN
_OF_A_MODEL = (
    options_of(ReferenceSettings, "validation", "label", "id", "weight", "text", "ignore")
    | options_of(ReferenceSettings, "train_labels", "test_labels", "validation_labels")
    | options_of(LoadingSettings, *LoadingSettings.model_fields)
    | options_of(ShadowSettings, "recipe", "options", "changes", "epochs", "views", "seed", shadows="count")
    | _OF_ANY_RUN
    | options_of(ScoreSettings, "sensitive", "secret_samples", secret="secrets")
    | options_of(GateSettings, "max_attribute_gain")
    | options_of(RunSettings, "release", "store", "name")
)
SWEEP = _OF_A_MODEL | options_of(SweepSettings, "scorer", "strip", "audit_all")
CHECK = (
    _OF_A_MODEL
    | options_of(ShadowSettings, "quick", "minutes")
    | options_of(GateSettings, "max_secrets", "max_rise", "epsilon", "delta", "canaries")
    | options_of(RunSettings, "log_to_mlflow")
)
