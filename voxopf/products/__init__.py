"""A product is made from a labelled scan. Each has a module here, and the catalogue lists them."""
