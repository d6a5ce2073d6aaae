"""`client: chromium`. s_timer starts each attempt and watches the wire, and the pilot steers the browser."""
