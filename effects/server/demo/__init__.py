"""`quiesce demo`: a small shop, tools for it, and the incidents that Quiesce exists for."""
