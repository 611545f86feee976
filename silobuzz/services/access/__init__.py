"""The operator's control of callers: grants, the deny list and usage."""
