"""What a search reports: the Selection, its tables, plots and printed forms."""
