"""People, as an organisation knows them: from a directory's export to a joined machine, and single sign-on."""
