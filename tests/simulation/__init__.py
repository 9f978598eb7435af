"""The real actors of several servers on a virtual clock, with a faulty network and database. A seed fixes it all."""
