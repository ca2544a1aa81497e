"""The fields of a study's entries by which results are grouped."""

MODEL_AXES = ("dataset", "victim", "defense")  # what is attacked
SETTING_AXES = (*MODEL_AXES, "budget")  # attacks that share these can be compared
AXES = (*SETTING_AXES, "attack")  # a row of the table, which is a mean over seeds
