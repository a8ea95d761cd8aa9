"""``load``: what each array or column of the files means. All guessing about files ends here."""
