"""The kinds of index: one for each form that training rows can take. `build.py` picks among them."""
