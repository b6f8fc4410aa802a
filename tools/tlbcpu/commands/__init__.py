"""The code of the commands of the same names in the folder above."""
