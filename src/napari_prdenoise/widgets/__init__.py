"""The napari widgets. Nothing else imports Qt or napari, and these load torch only in workers."""
