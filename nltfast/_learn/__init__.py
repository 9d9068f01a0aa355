"""The learners: outer loops in Python, each written once against passes."""
