package main

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A record is the fields of a row, as in spec/record.md.
type record struct{ inside, outside mapping }

// A path is escaped names. The first starts with a slash if its field is outside.
type path []string

func escapeName(name string) string {
	var out strings.Builder
	for _, c := range []byte(name) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_' || c == '-' {
			out.WriteByte(c)
		} else {
			fmt.Fprintf(&out, "%%%02X", c)
		}
	}
	return out.String()
}

// overlaps reports whether either path leads to the other's value, or to a part of it.
func (p path) overlaps(other path) bool {
	if slices.Equal(p, path{"*"}) {
		return !strings.HasPrefix(other[0], "/")
	}
	shared := min(len(p), len(other))
	return slices.Equal(p[:shared], other[:shared])
}

func membersOf(value any) (map[string]any, bool) {
	if n, isNode := value.(node); isNode {
		return n, true
	}
	members, isMapping := value.(mapping)
	return members, isMapping
}

func allNull(members map[string]any) bool {
	for _, value := range members {
		if value != nil {
			return false
		}
	}
	return true
}

// arrange is steps 1 to 3 of "The fields of a row". It takes fields apart.
func arrange(fields mapping, container *string, pinText string) record {
	r := record{inside: fields}
	if container != nil {
		r = record{outside: fields}
		for name, value := range fields {
			if members, isObject := value.(mapping); isObject && escapeName(name) == *container {
				r.inside = members
				delete(fields, name)
			}
		}
	}
	text, _ := r.inside["_node_content"].(string)
	content, _ := readJSONValue(text)
	if members, isObject := content.(mapping); isObject {
		if members["text"] == "" {
			delete(members, "text")
		}
		if metadata, _ := members["metadata"].(mapping); metadata["vectorpin"] == pinText {
			delete(metadata, "vectorpin")
		}
		r.inside["_node_content"] = node(members)
	}
	return r
}

// remove is step 4, for one path.
func (r record) remove(p path) {
	if first, isOutside := strings.CutPrefix(p[0], "/"); isOutside {
		removeFrom(r.outside, slices.Concat(path{first}, p[1:]), false)
	} else if slices.Equal(p, path{"*"}) {
		clear(r.inside)
	} else {
		removeFrom(r.inside, p, false)
	}
}

func removeFrom(members map[string]any, p path, inNode bool) {
	for name, value := range members {
		if escapeName(name) != p[0] {
			continue
		}
		if len(p) == 1 {
			delete(members, name)
		} else if inner, leadsOn := membersOf(value); leadsOn {
			_, isNode := value.(node)
			if removeFrom(inner, p[1:], inNode || isNode); allNull(inner) && !inNode && !isNode {
				delete(members, name)
			}
		}
	}
}

// write returns the bytes to hash and the hints, or nil for a record with an unreadable value.
func (r record) write() (hashed []byte, hints []string) {
	hashed = []byte("pinproof-record-v1")
	for _, group := range []struct {
		fields mapping
		letter byte
		prefix string
	}{{r.inside, 'k', ""}, {r.outside, 'K', "/"}} {
		for _, name := range slices.Sorted(maps.Keys(group.fields)) {
			if group.fields[name] == nil {
				continue
			}
			var w valueWriter
			if w.write(group.fields[name], 1, false); w.broken {
				return nil, nil
			}
			hashed = slices.Concat(hashed, lettered(group.letter, name), w.out)
			hash := base64.RawURLEncoding.EncodeToString(digestOf(w.out)[:3])
			hints = append(hints, group.prefix+escapeName(name)+":"+hash)
		}
	}
	return hashed, hints
}

// joinHints follows spec/record.md, "Hints".
func joinHints(hints []string) string {
	if all := strings.Join(hints, ","); len(all) <= 1024 {
		return all
	}
	for len(strings.Join(hints, ",")) > 1022 {
		hints = hints[:len(hints)-1]
	}
	return strings.Join(slices.Concat(hints, []string{"*"}), ",")
}
