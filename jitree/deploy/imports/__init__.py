"""Converting other libraries' fitted models to jitree's. Of those libraries, only scikit-learn is ever imported."""
