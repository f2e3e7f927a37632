#include "device/fixtures.c" /* NOLINT(bugprone-suspicious-include): a folder links only its own helpers. */
