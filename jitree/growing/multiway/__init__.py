"""The learner of ID3 and C4.5 trees."""
