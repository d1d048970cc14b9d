"""Cuts a user's captured program short, so that a bisection can find the op with which its conversion goes wrong."""
