"""A trace on the screen: `drawings.prepare` in a worker, then `panel.ImbalancePanel.show`."""
