"""Operations along an axis of a tensor, and attention."""
