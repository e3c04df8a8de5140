"""Makes later Python processes swap PyTorch's DataLoader, through the sitecustomize.py here."""

import os


def reach_new_processes() -> None:
    folder = os.path.dirname(os.path.abspath(__file__))
    entries = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
    if folder not in entries:
        os.environ["PYTHONPATH"] = os.pathsep.join([folder, *entries])
