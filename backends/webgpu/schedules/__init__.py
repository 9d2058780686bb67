"""How each form is cut among workgroups and threads."""
