"""Workers in processes of their own, which write into shared memory."""
