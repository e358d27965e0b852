package main

import (
	"slices"
	"strings"
)

// A rowList has the hash that a seal holds under each id.
type rowList map[string]string

// jsonLines drops a byte order mark, the line ends and the blank lines.
func jsonLines(text string) []string {
	lines := strings.Split(strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n"), "\n")
	return slices.DeleteFunc(lines, func(line string) bool { return strings.Trim(line, " \t\r") == "" })
}

// readList follows spec/seal.md, "The row list". It returns the head's rows, or nil for a list that does not count.
func (s *seal) readList(text string, log sealLog) rowList {
	list := rowList{}
	var leaves []keyedLeaf
	for _, line := range jsonLines(text) {
		f := fieldsOfLine(line, 1<<20)
		id, hash := f.nonEmpty("id"), f.hash("hash")
		if f.broken {
			return nil
		}
		list[id] = hash
		leaves = append(leaves, keyedLeafOf(id, readDigest(hash)))
	}
	var counts bool
	if s.version == 1 {
		counts = s.hasLeaves(leaves)
	} else {
		log.applyCommits(s, list)
		counts = s.rootOf(list.leaves()).String() == s.root
	}
	if !counts {
		return nil
	}
	return list
}

func (l rowList) leaves() (leaves []keyedLeaf) {
	for id, hash := range l {
		leaves = append(leaves, keyedLeafOf(id, readDigest(hash)))
	}
	return leaves
}

// readProof follows "Proofs" on the page of the seal's version. It returns a list of the one row, or nil
// unless the proof holds.
func (s *seal) readProof(text string) rowList {
	f := fieldsOfFile(text, 1<<20)
	f.integer("pinproof_proof_version", s.version, s.version)
	id, hash := f.nonEmpty("id"), f.hash("hash")
	holds := s.descends
	if s.version == 1 {
		holds = s.ascends
	}
	if !holds(f, keyedLeafOf(id, readDigest(hash))) || f.broken {
		return nil
	}
	return rowList{id: hash}
}
