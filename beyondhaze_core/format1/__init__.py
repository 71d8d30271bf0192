"""Everything that exists only to run models of stored format 1. Nothing else imports it by name."""
