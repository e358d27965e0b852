package main

import (
	"maps"
	"slices"
	"strings"
)

// A row's id or pin is empty if it has none. Its fields are the columns that a pin may cover, all of text.
type row struct {
	id, pin, text string
	vector        []float64
	fields        map[string]string
}

// coveredHashes follows spec/pin.md, "Covered fields". In order of name, it returns the hashes that the
// pin has, and those of the row's values, with nil for a field that the row lacks.
func (r row) coveredHashes(p *pin) (signed []string, found []digest) {
	for _, entry := range slices.Sorted(maps.Keys(p.extra)) {
		if name, covers := strings.CutPrefix(entry, "pinproof.field."); covers {
			var hash digest
			if value, present := r.fields[name]; present {
				hash = digestOf([]byte("s" + value))
			}
			signed, found = append(signed, p.extra[entry]), append(found, hash)
		}
	}
	return signed, found
}

// verify follows spec/pin.md, "Verifying a row". It waives no binding and refuses version 1.
// The checks of spec/record.md are left to checkRecord.
func (r row) verify(ring []ringKey, collection string, withText bool) code {
	if r.pin == "" {
		return unpinned
	}
	p, parsed := readPin(r.pin)
	if parsed != accepted {
		return parsed
	}
	c := pinCase{vector: r.vector, expected: map[string]string{}}
	if withText {
		c.source = &r.text
	}
	_, hasRecord := p.extra["vectorpin.record_id"]
	_, hasCollection := p.extra["vectorpin.collection_id"]
	if hasRecord && r.id != "" {
		c.expected["record_id"] = r.id
	}
	if hasCollection {
		c.expected["collection_id"] = collection
	}
	signed, found := r.coveredHashes(p)
	switch verdict := p.verify(ring, c); {
	case verdict != accepted:
		return verdict
	case hasRecord && r.id == "":
		return idMissing
	case !hasRecord || !hasCollection:
		return unbound
	case !slices.EqualFunc(signed, found, func(s string, d digest) bool { return d != nil && d.String() == s }):
		return fieldMismatch
	}
	return accepted
}

// hash follows spec/seal.md, "The tree", and returns nil for a row that has none.
func (r row) hash(coversText bool) digest {
	p, _ := readPin(r.pin)
	if p == nil {
		return nil
	}
	dtype := p.dtype
	packed, exact := pack(r.vector, dtype)
	if !exact {
		dtype = "f64"
		packed, _ = pack(r.vector, dtype)
	}
	var text digest
	if coversText {
		text = digestOf([]byte(r.text))
	}
	parts := [][]byte{[]byte(p.kid), p.signedBytes(), p.signature, []byte(dtype), digestOf(packed), text}
	_, found := r.coveredHashes(p)
	for _, hash := range found {
		if hash == nil {
			return nil
		}
		parts = append(parts, hash)
	}
	return digestOf(frame("pinproof-seal-row-v1", parts...))
}
