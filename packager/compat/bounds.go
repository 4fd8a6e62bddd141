package compat

import (
	"math"
	"math/big"
	"strconv"
)

// bound is a limit on a number or a size. Having none is an infinite one.
type bound struct {
	name      string
	upper     bool
	limit     float64
	exclusive bool
}

func boundsOf(s *schema) [8]bound {
	return [...]bound{
		lowerBound("minimum", s.Minimum, s.ExclusiveMinimum),
		upperBound("maximum", s.Maximum, s.ExclusiveMaximum),
		lowerBound("minLength", leastSize(s.MinLength), false),
		upperBound("maxLength", s.MaxLength, false),
		lowerBound("minItems", leastSize(s.MinItems), false),
		upperBound("maxItems", s.MaxItems, false),
		lowerBound("minProperties", leastSize(s.MinProperties), false),
		upperBound("maxProperties", s.MaxProperties, false),
	}
}

func lowerBound[N int64 | float64](name string, limit *N, exclusive bool) bound {
	if limit == nil {
		return bound{name: name, limit: math.Inf(-1)}
	}
	return bound{name: name, limit: float64(*limit), exclusive: exclusive}
}

func upperBound[N int64 | float64](name string, limit *N, exclusive bool) bound {
	if limit == nil {
		return bound{name: name, upper: true, limit: math.Inf(1)}
	}
	return bound{name: name, upper: true, limit: float64(*limit), exclusive: exclusive}
}

// leastSize returns nil for a minimum size of zero, which limits nothing.
func leastSize(limit *int64) *int64 {
	if limit != nil && *limit == 0 {
		return nil
	}
	return limit
}

func (b bound) String() string {
	switch {
	case math.IsInf(b.limit, 0):
		return ""
	case b.exclusive:
		return number(&b.limit) + " (exclusive)"
	}
	return number(&b.limit)
}

func (b bound) looserThan(other bound) bool {
	switch {
	case b.limit == other.limit:
		return other.exclusive
	case b.upper:
		return b.limit > other.limit
	}
	return b.limit < other.limit
}

func (f findings) bounds(before, after *schema) {
	newBounds := boundsOf(after)
	for i, was := range boundsOf(before) {
		if is := newBounds[i]; is != was {
			f.keyword(BoundTightened, is.name, was.String(), is.String(), is.looserThan(was))
		}
	}
}

func (f findings) multipleOf(before, after *float64) {
	was, is := number(before), number(after)
	looser := after == nil
	if before != nil && after != nil && *after != 0 {
		// Decimal text divides exactly where floats do not, as with 0.3 by 0.1.
		dividend, _ := new(big.Rat).SetString(was)
		divisor, _ := new(big.Rat).SetString(is)
		looser = dividend.Quo(dividend, divisor).IsInt()
	}
	f.keyword(BoundTightened, "multipleOf", was, is, looser)
}

func number(value *float64) string {
	if value == nil {
		return ""
	}
	return strconv.FormatFloat(*value, 'f', -1, 64)
}
