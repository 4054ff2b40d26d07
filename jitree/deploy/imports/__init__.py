"""Other libraries' fitted models as jitree's. None of those libraries is imported, but for scikit-learn."""
