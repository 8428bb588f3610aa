"""What a comparison says: the reasons for its verdict, its notes, and what changed."""
