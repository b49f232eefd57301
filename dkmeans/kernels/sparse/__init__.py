"""The kernel of sparse rows. Its work follows the stored entries, and never rows x features."""
