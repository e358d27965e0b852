package main

import (
	"encoding/hex"
	"math/big"
	"regexp"
)

var (
	decimalForm     = regexp.MustCompile(`^-?\d+(\.\d+)?$`)
	nanosecondsIn   = map[string]int64{"day": 86400e9, "s": 1e9, "ms": 1e6, "us": 1e3, "ns": 1}
	temporalLetters = map[string]byte{"date": 't', "timestamp": 't', "time": 'c', "duration": 'u'}
)

// readColumns reads typed columns, or the members of a struct, as test-vectors/README.md spells them.
// Like the functions below, it leaves any fault in the case's own fields.
func (f *fields) readColumns(spelled any) mapping {
	columns := mapping{}
	for _, item := range as[[]any](f, spelled) {
		columns[as[string](f, as[object](f, item).get("name"))] = f.readTyped(item)
	}
	return columns
}

func as[T any](f *fields, value any) T {
	typed, ok := value.(T)
	f.require(ok)
	return typed
}

func (f *fields) readTyped(item any) any {
	spelled := as[object](f, item)
	kind, value := as[string](f, spelled.get("type")), spelled.get("value")
	if f.require(spelled.has("value")); value == nil {
		return nil
	}
	switch kind {
	case "bool":
		return as[bool](f, value)
	case "text":
		return as[string](f, value)
	case "int":
		return lettered('d', f.readCount(value, 1))
	case "decimal":
		if text := as[string](f, value); decimalForm.MatchString(text) {
			n, _ := new(big.Rat).SetString(text)
			return exactNumber(n)
		}
	case "float32", "float64":
		if x, _ := readVector("f"+kind[len("float"):], value); len(x) == 1 {
			return floatNumber(x[0])
		}
	case "bytes":
		if data, err := hex.DecodeString(as[string](f, value)); err == nil {
			return lettered('x', string(data))
		}
	case "json":
		if parsed, err := readJSONValue(as[string](f, value)); err == nil {
			return parsed
		}
	case "date", "timestamp", "time", "duration":
		if scale, known := nanosecondsIn[as[string](f, spelled.get("unit"))]; known {
			return lettered(temporalLetters[kind], f.readCount(value, scale))
		}
	case "interval":
		if parts := as[[]any](f, value); len(parts) == 3 {
			return lettered('v', f.readCount(parts[0], 1), f.readCount(parts[1], 1), f.readCount(parts[2], 1))
		}
	case "list":
		return f.readItems(value)
	case "map":
		pairs := []any{}
		for _, pair := range as[[]any](f, value) {
			pairs = append(pairs, f.readItems(pair))
		}
		return pairs
	case "struct":
		if members := f.readColumns(value); !allNull(members) {
			return members
		}
		return nil
	}
	f.broken = true
	return nil
}

func (f *fields) readItems(spelled any) []any {
	items := []any{}
	for _, item := range as[[]any](f, spelled) {
		items = append(items, f.readTyped(item))
	}
	return items
}

// readCount returns the digits of an integer times scale, which may not fit in 64 bits.
func (f *fields) readCount(spelled any, scale int64) string {
	n, isInteger := new(big.Int).SetString(as[string](f, spelled), 10)
	if f.require(isInteger); !isInteger {
		return ""
	}
	return n.Mul(n, big.NewInt(scale)).String()
}
