"""Finding copies and near copies by their content, so that no split divides them."""
