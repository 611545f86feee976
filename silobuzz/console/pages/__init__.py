"""The pages for every member, one module each. `registry` lists them."""
