package main

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// This file follows spec/seal.md, "The tree" and "Proofs".

const (
	fanOut         = 16
	keyDigits      = 16
	maxBucketRows  = 16
	maxProofLeaves = 1024
)

// A keyedLeaf is all that a tree of either version needs of a row.
type keyedLeaf struct {
	key  uint64
	leaf digest
}

func keyedLeafOf(id string, rowHash digest) keyedLeaf {
	return keyedLeaf{
		key:  binary.BigEndian.Uint64(digestOf([]byte(id))),
		leaf: digestOf([]byte{0}, frame("pinproof-seal-leaf-v1", []byte(id), rowHash)),
	}
}

func (k keyedLeaf) digit(depth int) uint64 { return k.key << (4 * depth) >> 60 }

func sortedLeaves(rows []keyedLeaf) []digest {
	var leaves []digest
	for _, r := range rows {
		leaves = append(leaves, r.leaf)
	}
	slices.SortFunc(leaves, func(a, b digest) int { return bytes.Compare(a, b) })
	return leaves
}

func bucketOf(leaves []digest) digest { return digestOf([]byte{2}, slices.Concat(leaves...)) }

func branchOf(count int64, children []digest) digest {
	return digestOf(binary.BigEndian.AppendUint64([]byte{1}, uint64(count)), slices.Concat(children...))
}

func nodeAt(depth int, rows []keyedLeaf) digest {
	if len(rows) <= maxBucketRows || depth == keyDigits {
		return bucketOf(sortedLeaves(rows))
	}
	var groups [fanOut][]keyedLeaf
	for _, r := range rows {
		groups[r.digit(depth)] = append(groups[r.digit(depth)], r)
	}
	var children []digest
	for _, group := range groups {
		children = append(children, nodeAt(depth+1, group))
	}
	return branchOf(int64(len(rows)), children)
}

// descends reports whether the path and the leaves of a proof lead from the root down to the row.
func (s *seal) descends(proof *fields, row keyedLeaf) bool {
	path, leaves := proof.array("path"), proof.digests("leaves")
	if len(path) > keyDigits || len(leaves) > maxProofLeaves {
		return false
	}
	expected := s.root
	for depth, item := range path {
		members, _ := item.(object)
		branch := fields{object: members}
		count, children := branch.integer("count", 0, maxCount), branch.digests("children")
		if branch.broken || len(children) != fanOut || branchOf(count, children).String() != expected {
			return false
		}
		expected = children[row.digit(depth)].String()
	}
	return bucketOf(leaves).String() == expected &&
		slices.ContainsFunc(leaves, func(leaf digest) bool { return bytes.Equal(leaf, row.leaf) })
}
