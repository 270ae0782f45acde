"""Turns pictures into something that can be searched, whatever their size, slant and style."""
