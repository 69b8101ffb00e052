package spillway

// few is a list that allocates only beyond its first two elements.
type few[T any] = shortList[T, [2]T]

// A shortList keeps its first elements in an array of type A.
type shortList[T any, A [2]T | [4]T] struct {
	n     int
	first A
	rest  []T
}

// add appends a zero element.
func (f *shortList[T, A]) add() *T {
	i := f.n
	f.n++
	if uint(i) < uint(len(f.first)) {
		return &f.first[i]
	}
	f.rest = append(f.rest, *new(T))
	return &f.rest[len(f.rest)-1]
}

func (f *shortList[T, A]) at(i int) *T {
	if uint(i) < uint(len(f.first)) {
		return &f.first[i]
	}
	return &f.rest[i-len(f.first)]
}
