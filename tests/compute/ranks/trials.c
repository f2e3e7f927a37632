#include "compute/trial.c" /* NOLINT(bugprone-suspicious-include): a folder links only its own helpers. */
