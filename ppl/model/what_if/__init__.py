"""`pm.do` and `pm.observe`: a copy of a model in which some variables are declared anew."""
