"""Made-up scenes under the user's noise, whose truth is known."""
