package main

import (
	"encoding/hex"
	"errors"
	"slices"
	"strings"
)

// A recordCase has pinPath and cover as the store has them: plain names joined by dots.
type recordCase struct {
	row
	ring, collection, pinPath string
	withText, allowUncovered  bool
	stored                    mapping
	cover                     []string
}

// runRecord is the runner for records.jsonl.
func runRecord(members object) (outcome, error) {
	c, err := readRecordCase(members)
	if err != nil {
		return outcome{}, err
	}
	p, _ := readPin(c.pin)
	if p == nil {
		return outcome{}, errors.New("the pin of a record must be well-formed")
	}
	if c.withText == (p.extra["pinproof.record.source"] == "none") {
		return outcome{}, errors.New("text must be null if and only if the row was signed with none")
	}
	if c.fields, err = c.coveredTexts(p); err != nil {
		return outcome{}, err
	}
	own, hashed, hints := c.checkRecord(p)
	ring, verdict := readRing(c.ring)
	if verdict == accepted {
		verdict = c.verify(ring, c.collection, c.withText)
	}
	if verdict == accepted {
		verdict = own
	}
	got := signedOutcome(verdict, p.signedBytes())
	got.rebuilt["record_hex"], got.rebuilt["hints"] = nil, nil
	if hashed != nil {
		got.rebuilt["record_hex"] = hex.EncodeToString(hashed)
	}
	if hints != nil {
		got.rebuilt["hints"] = joinHints(hints)
	}
	return got, nil
}

func readRecordCase(members object) (c recordCase, err error) {
	f := &fields{object: members}
	c.ring, c.collection, c.pinPath = f.text("ring"), f.text("collection"), f.nonEmpty("pin_path")
	c.id, c.pin = f.text("id"), f.text("pin")
	if text := f.optionalText("text"); text != nil {
		c.text, c.withText = *text, true
	}
	vector := f.members("vector")
	if c.vector, err = readVector(as[string](f, vector.get("dtype")), vector.get("le_hex")); err != nil {
		return c, err
	}
	if payload := f.optionalText("fields"); payload != nil {
		value, _ := readJSONValue(*payload)
		c.stored = as[mapping](f, value)
		f.require(members.get("columns") == nil && valueAt(c.stored, c.pinPath) == c.pin)
	} else {
		c.stored = f.readColumns(members.get("columns"))
	}
	policy := f.members("policy")
	for name := range policy {
		switch name {
		case "allow_uncovered":
			c.allowUncovered = as[bool](f, policy.get(name))
		case "cover":
			for _, item := range as[[]any](f, policy.get(name)) {
				c.cover = append(c.cover, as[string](f, item))
			}
		default:
			f.broken = true
		}
	}
	if f.broken {
		return c, errors.New("a record needs ring, collection, id, pin, pin_path, a known policy, and either columns or fields that hold the pin")
	}
	return c, nil
}

func valueAt(value any, place string) any {
	for _, name := range strings.Split(place, ".") {
		members, _ := membersOf(value)
		value = members[name]
	}
	return value
}

// coveredTexts returns the values of the fields that the pin covers one by one.
func (c recordCase) coveredTexts(p *pin) (map[string]string, error) {
	texts := map[string]string{}
	for entry := range p.extra {
		if place, covers := strings.CutPrefix(entry, "pinproof.field."); covers {
			text, isText := valueAt(c.stored, place).(string)
			if !isText {
				return nil, errors.New("a field that is covered on its own must be a text")
			}
			texts[place] = text
		}
	}
	return texts, nil
}

// pathOf turns a place in the store into a path of the record.
func pathOf(place string, container *string) path {
	var p path
	for _, name := range strings.Split(place, ".") {
		p = append(p, escapeName(name))
	}
	switch {
	case container == nil:
	case p[0] != *container:
		p[0] = "/" + p[0]
	case len(p) > 1:
		return p[1:]
	default:
		return path{"*"}
	}
	return p
}

// checkRecord follows spec/record.md, "Verifying". It takes the stored fields apart.
func (c recordCase) checkRecord(p *pin) (verdict code, hashed []byte, hints []string) {
	signed, hasDigest := p.extra["pinproof.record"]
	if !hasDigest {
		return c.checkUncovered(), nil, nil
	}
	var container *string
	if name, present := p.extra["pinproof.record.container"]; present {
		container = &name
	}
	r := arrange(c.stored, container, c.pin)
	r.remove(pathOf(c.pinPath, container))
	namesExcluded := false
	if list, present := p.extra["pinproof.record.excluded"]; present {
		for _, text := range strings.Split(list, ",") {
			excluded := path(strings.Split(text, "."))
			r.remove(excluded)
			for _, place := range c.cover {
				named := pathOf(place, container)
				namesExcluded = namesExcluded || excluded.overlaps(named) || named.overlaps(excluded)
			}
		}
	}
	if hashed, hints = r.write(); namesExcluded || hashed == nil || hashOf(hashed) != signed {
		return fieldMismatch, hashed, hints
	}
	return accepted, hashed, hints
}

func (c recordCase) checkUncovered() code {
	isUncovered := func(place string) bool {
		_, covered := c.fields[place]
		return !covered
	}
	if slices.ContainsFunc(c.cover, isUncovered) {
		return fieldMismatch
	}
	r := arrange(c.stored, nil, c.pin)
	r.remove(pathOf(c.pinPath, nil))
	for place := range c.fields {
		r.remove(pathOf(place, nil))
	}
	if !c.allowUncovered && !allNull(r.inside) {
		return uncovered
	}
	return accepted
}
