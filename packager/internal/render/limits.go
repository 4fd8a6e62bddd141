package render

import (
	"fmt"
	"reflect"
	"strings"
)

// maxItems is the longest list that a template may count out.
const maxItems = 1 << 20

var errTooLarge = fmt.Errorf("%w: it makes too much text", ErrLimit)

// growth predicts, for the functions that can multiply their input, the bytes
// that a call would take.
var growth = map[string]func(args []reflect.Value) float64{
	"repeat":  func(a []reflect.Value) float64 { return number(a[0]) * length(a[1]) },
	"indent":  indentGrowth,
	"nindent": indentGrowth,
	"replace": replaceGrowth,
	"until":   func(a []reflect.Value) float64 { return itemGrowth(number(a[0])) },
	"untilStep": func(a []reflect.Value) float64 {
		return itemGrowth((number(a[1]) - number(a[0])) / max(1, number(a[2]), -number(a[2])))
	},
	"seq": func(a []reflect.Value) (size float64) {
		for _, n := range a[0].Interface().([]int) {
			size = max(size, itemGrowth(float64(n)))
		}
		return size
	},
}

func number(v reflect.Value) float64            { return float64(v.Int()) }
func length(v reflect.Value) float64            { return float64(v.Len()) }
func count(v reflect.Value, sub string) float64 { return float64(strings.Count(v.String(), sub)) }
func itemGrowth(items float64) float64          { return max(items, -items) * MaxOutput / maxItems }
func indentGrowth(a []reflect.Value) float64    { return number(a[0]) * (count(a[1], "\n") + 1) }

func replaceGrowth(a []reflect.Value) float64 {
	if a[1].Len() <= a[0].Len() {
		return 0
	}
	return count(a[2], a[0].String()) * length(a[1])
}

// bounded makes a function refuse to return more than the limits allow.
// text/template turns the panic into the call's error.
func (r *run) bounded(function any, predict func([]reflect.Value) float64) any {
	value := reflect.ValueOf(function)
	_, isConcat := function.(func(...any) any)
	if kind := value.Type().Out(0).Kind(); kind != reflect.String && kind != reflect.Slice && !isConcat {
		return function
	}
	call := value.Call
	if value.Type().IsVariadic() {
		call = value.CallSlice
	}
	return reflect.MakeFunc(value.Type(), func(args []reflect.Value) []reflect.Value {
		if predict != nil && predict(args) > MaxOutput {
			panic(errTooLarge)
		}
		results := call(args)
		result, size := results[0], 0
		if result.Kind() == reflect.Interface {
			result = result.Elem()
		}
		if result.Kind() == reflect.String {
			size = result.Len()
		} else if result.Kind() == reflect.Slice {
			size = result.Len() * int(result.Type().Elem().Size()) //nolint:gosec // a few words
		}
		if r.work -= int64(size); size > MaxOutput || r.work < 0 {
			panic(errTooLarge)
		}
		return results
	}).Interface()
}
