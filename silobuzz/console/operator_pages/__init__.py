"""The pages for the operator. They show everything, whichever channel the operator views as."""
