/* The first key that a query sees, by the window and its position, if it sees those before `end`. */
#define POSITION positions[batch * queries + query]
#define KEYS_SEEN (!positions_given || POSITION >= window ? window : POSITION < 0 ? 0 : (place)POSITION + 1)
#define FIRST_KEY(end) max((place)((end) - KEYS_SEEN), (place)0)
