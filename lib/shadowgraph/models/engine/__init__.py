"""The engine that trains torch recipes. It needs only torch and numpy."""
