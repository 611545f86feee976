"""The checks of `silobuzz doctor`. They modify and publish nothing."""
