"""How each form is cut among fragments and draws."""
