"""The colours that mean the same in every figure."""

DATA = "#b9c4cf"
MODEL = "#0b62a4"
TRACE = "#22303c"
REMOVED = "#c8401e"
