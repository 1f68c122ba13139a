"""What is made of a labelled scan: a module for each product, and the list of them."""
