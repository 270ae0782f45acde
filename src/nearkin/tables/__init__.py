"""Raw tables: the types of their columns, their encoding as points, and checks of their content."""
