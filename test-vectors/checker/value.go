package main

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"math/big"
	"slices"
	"strings"
)

// A value of a record is nil, a bool, a string, a []any, or one of these.
type (
	mapping    map[string]any // An object or a struct.
	node       map[string]any
	encoded    []byte // Any other value that can be read, as its letter and what follows.
	unreadable struct{}
)

const maxLevels = 64

func appendString(out []byte, s string) []byte {
	return append(binary.BigEndian.AppendUint64(out, uint64(len(s))), s...)
}

func lettered(letter byte, parts ...string) encoded {
	out := []byte{letter}
	for _, part := range parts {
		out = appendString(out, part)
	}
	return out
}

func exactNumber(n *big.Rat) encoded {
	places, _ := n.FloatPrec()
	return lettered('d', n.FloatString(places))
}

func floatNumber(x float64) encoded {
	switch {
	case math.IsNaN(x): // Go's own NaN has a low bit set.
		return binary.BigEndian.AppendUint64([]byte{'f'}, 0x7FF8000000000000)
	case math.IsInf(x, 0) || x != math.Trunc(x):
		return binary.BigEndian.AppendUint64([]byte{'f'}, math.Float64bits(x))
	}
	return exactNumber(new(big.Rat).SetFloat64(x))
}

func jsonNumber(number json.Number) any {
	if n, isInteger := new(big.Int).SetString(string(number), 10); isInteger {
		return lettered('d', n.String())
	}
	x, err := number.Float64()
	if err != nil {
		return unreadable{}
	}
	return floatNumber(x)
}

// readJSONValue differs from readObject as spec/record.md, "Bytes", asks: the last of a repeated name
// counts, and a fault stays with its value, which may yet be excluded.
func readJSONValue(text string) (any, error) {
	if !json.Valid([]byte(text)) {
		return nil, errors.New("not one JSON value")
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	return valueReader{decoder, text}.value(), nil
}

// A valueReader needs valid JSON, in which no token fails.
type valueReader struct {
	*json.Decoder
	text string
}

func (r valueReader) token() (token json.Token, readable bool) {
	start := r.InputOffset()
	token, _ = r.Token()
	return token, !hasLoneSurrogate(r.text[start:r.InputOffset()])
}

func (r valueReader) value() any {
	token, readable := r.token()
	if number, isNumber := token.(json.Number); isNumber {
		return jsonNumber(number)
	}
	switch {
	case !readable:
		return unreadable{}
	case token == json.Delim('['):
		items := []any{}
		for r.More() {
			items = append(items, r.value())
		}
		r.token()
		return items
	case token == json.Delim('{'):
		members := mapping{}
		for r.More() {
			name, readable := r.token()
			if value := r.value(); readable {
				members[name.(string)] = value
			} else {
				members["\xff"] = unreadable{} // No name in UTF-8 can replace it.
			}
		}
		r.token()
		return members
	}
	return token
}

// A valueWriter follows spec/record.md, "Bytes". It is broken once it has met an unreadable value.
type valueWriter struct {
	out    []byte
	broken bool
}

func (w *valueWriter) write(value any, level int, inNode bool) {
	switch value := value.(type) {
	case nil:
		w.out = append(w.out, 'n')
	case bool:
		w.out = append(w.out, 'b', map[bool]byte{false: 0, true: 1}[value])
	case string:
		w.out = append(w.out, lettered('s', value)...)
	case encoded:
		w.out = append(w.out, value...)
	case []any:
		w.open('l', level)
		for _, item := range value {
			w.write(item, level+1, inNode)
		}
		w.out = append(w.out, 'e')
	case mapping:
		w.writeMembers('o', value, level, inNode)
	case node:
		w.writeMembers('j', value, level, true)
	default:
		w.broken = true
	}
}

func (w *valueWriter) open(letter byte, level int) {
	w.out, w.broken = append(w.out, letter), w.broken || level > maxLevels
}

func (w *valueWriter) writeMembers(letter byte, members map[string]any, level int, inNode bool) {
	w.open(letter, level)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if members[name] != nil || inNode {
			w.out = append(w.out, lettered('k', name)...)
			w.write(members[name], level+1, inNode)
		}
	}
	w.out = append(w.out, 'e')
}
