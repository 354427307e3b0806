"""What a trained model came from: its recipe's code, and the files and libraries that the code uses."""
