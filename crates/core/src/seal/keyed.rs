//! The tree of a seal of version 2. A row's place follows from its id, so a change touches one path.

use std::sync::LazyLock;

use super::Leaf;
use crate::encoding::Digest;
use crate::vector::RowHash;

const BRANCH: u8 = 1;
const BUCKET: u8 = 2;
/// More rows than this are split among a branch's children.
const BUCKET_ROWS: usize = 16;
/// A node with at most this many rows beneath it is stored as a page of those rows, and the nodes between are
/// worked out. Most buckets are small, and fetching each would cost more than hashing it.
const PAGE_ROWS: usize = 256;
/// The number of hex digits in a key.
pub(super) const MAX_DEPTH: u32 = 16;

static EMPTY: LazyLock<Digest> = LazyLock::new(|| bucket_hash(&[]));

/// Where a row is in the tree: the start of the hash of its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(pub u64);

impl Key {
    /// The key of the row `id`.
    pub fn of(id: &str) -> Self {
        Self::starting(Digest::of(id.as_bytes()))
    }

    fn starting(digest: Digest) -> Self {
        Self(u64::from_be_bytes(std::array::from_fn(|i| digest.0[i])))
    }

    /// `depth` is below [`MAX_DEPTH`].
    pub(super) fn digit(self, depth: u32) -> usize {
        (self.0 >> (60 - 4 * depth)) as usize & 15
    }
}

/// The keys that start with the same digits, which are those beneath one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prefix {
    first: u64,
    depth: u32,
}

impl Prefix {
    /// Every key.
    pub const ALL: Self = Self { first: 0, depth: 0 };

    /// The 16 prefixes that are one digit longer, in order. A whole key has none.
    pub fn children(self) -> impl Iterator<Item = Self> {
        let Self { first, depth } = self;
        let child =
            move |digit: u64| Self { first: first | digit << (60 - 4 * depth), depth: depth + 1 };
        (0..if depth < MAX_DEPTH { 16 } else { 0 }).map(child)
    }

    /// Whether `key` starts with it.
    pub fn contains(self, key: Key) -> bool {
        (key.0 ^ self.first).leading_zeros() >= 4 * self.depth
    }

    /// Whether one of the two starts with the other.
    pub fn overlaps(self, other: Self) -> bool {
        self.contains(Key(other.first)) || other.contains(Key(self.first))
    }

    /// Whether any of `keys`, which are sorted, starts with it.
    pub fn contains_any(self, keys: &[Key]) -> bool {
        keys.get(keys.partition_point(|key| key.0 < self.first))
            .is_some_and(|&key| self.contains(key))
    }
}

/// A node that is known to have the hash by which it was asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TreeNode(Content);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Content {
    Page(Vec<(String, RowHash)>),
    Branch(Box<Branch>),
}

/// A node with more rows beneath it than a bucket holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Branch {
    pub count: u64,
    pub children: [Digest; 16],
}

impl Branch {
    fn to_bytes(&self) -> Vec<u8> {
        let children = self.children.map(|child| child.0);
        [&[BRANCH][..], &self.count.to_be_bytes(), children.as_flattened()].concat()
    }

    pub(super) fn hash(&self) -> Digest {
        Digest::of(&self.to_bytes())
    }
}

pub(super) fn bucket_hash(leaves: &[Leaf]) -> Digest {
    let mut bytes = Vec::with_capacity(1 + 32 * leaves.len());
    bytes.push(BUCKET);
    leaves.iter().for_each(|leaf| bytes.extend_from_slice(&leaf.0.0));
    Digest::of(&bytes)
}

fn sorted(rows: &[(Key, Leaf)]) -> Vec<Leaf> {
    let mut leaves = Vec::from_iter(rows.iter().map(|&(_, leaf)| leaf));
    leaves.sort_unstable();
    leaves
}

/// The key and the leaf of each row, in the order of the keys.
fn placed<'a>(rows: impl Iterator<Item = (&'a str, RowHash)> + Clone) -> Vec<(Key, Leaf)> {
    let ids = Digest::of_each(&Vec::from_iter(rows.clone().map(|(id, _)| id.as_bytes())));
    let mut placed = Vec::from_iter(ids.into_iter().map(Key::starting).zip(Leaf::of_each(rows)));
    placed.sort_unstable_by_key(|&(key, _)| key);
    placed
}

fn borrowed(rows: &[(String, RowHash)]) -> impl Iterator<Item = (&str, RowHash)> + Clone {
    rows.iter().map(|(id, hash)| (&**id, *hash))
}

/// The branch that `rows` make at `depth`, unless they make a bucket. They are in the order of their keys.
fn branch_of(rows: &[(Key, Leaf)], depth: u32) -> Option<Branch> {
    if rows.len() <= BUCKET_ROWS || depth >= MAX_DEPTH {
        return None;
    }
    let mut branch = Branch { count: rows.len() as u64, children: [*EMPTY; 16] };
    for rows in rows.chunk_by(|one, other| one.0.digit(depth) == other.0.digit(depth)) {
        branch.children[rows[0].0.digit(depth)] = hash_of(rows, depth + 1);
    }
    Some(branch)
}

fn hash_of(rows: &[(Key, Leaf)], depth: u32) -> Digest {
    branch_of(rows, depth).map_or_else(|| bucket_hash(&sorted(rows)), |branch| branch.hash())
}

impl TreeNode {
    /// The node that [`NodeStore::put`] was given as `bytes`, if it has the hash `expected`.
    pub fn read(bytes: &[u8], expected: Digest) -> Option<Self> {
        // Each node has one form. `apply` counts on finding pages beneath a branch that it has made small.
        if let [BRANCH, rest @ ..] = bytes {
            let (count, children) = rest.split_first_chunk()?;
            let children = <[[u8; 32]; 16]>::try_from(children.as_chunks().0).ok()?.map(Digest);
            let branch = Branch { count: u64::from_be_bytes(*count), children };
            let is_right = branch.count > PAGE_ROWS as u64 && branch.hash() == expected;
            return is_right.then(|| Self(Content::Branch(branch.into())));
        }
        let (&[_, depth], mut rest) = bytes.split_first_chunk()?;
        let mut rows = Vec::new();
        while let Some((hash, after)) = rest.split_first_chunk() {
            let (length, after) = after.split_first_chunk()?;
            let (id, after) = after.split_at_checked(u32::from_be_bytes(*length) as usize)?;
            rows.push((str::from_utf8(id).ok()?.into(), RowHash(Digest(*hash))));
            rest = after;
        }
        let is_right = is_page(rows.len(), depth.into())
            && hash_of(&placed(borrowed(&rows)), depth.into()) == expected;
        is_right.then_some(Self(Content::Page(rows)))
    }
}

fn is_page(rows: usize, depth: u32) -> bool {
    rows <= PAGE_ROWS || depth == MAX_DEPTH
}

/// Where the nodes of trees are found by their hashes.
pub trait NodeSource {
    /// Why a node cannot be had.
    type Error;

    /// The node with this hash.
    fn get(&mut self, hash: Digest) -> Result<TreeNode, Self::Error>;
}

/// Where they are also kept.
pub trait NodeStore: NodeSource {
    /// Keeps a node of the new tree.
    fn put(&mut self, hash: Digest, bytes: &[u8]) -> Result<(), Self::Error>;

    /// Notes that the new tree lacks this node, unless it is put again.
    fn retire(&mut self, hash: Digest) -> Result<(), Self::Error>;
}

fn content<N: NodeSource>(nodes: &mut N, hash: Digest) -> Result<Content, N::Error> {
    if hash == *EMPTY { Ok(Content::Page(Vec::new())) } else { Ok(nodes.get(hash)?.0) }
}

/// A row that is to have this hash, or is to go.
#[derive(Clone, Copy)]
struct Update<'a> {
    key: Key,
    id: &'a str,
    hash: Option<RowHash>,
}

/// One tree, known by its root. Its nodes are kept elsewhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyedTree {
    /// The number of rows.
    pub count: u64,
    /// The hash of its top node.
    pub root: Digest,
}

impl KeyedTree {
    /// The tree of no rows.
    pub fn empty() -> Self {
        Self { count: 0, root: *EMPTY }
    }

    /// The tree of `rows`, repeats included, with none of its nodes kept.
    pub fn of(mut rows: Vec<(Key, Leaf)>) -> Self {
        rows.sort_unstable_by_key(|&(key, _)| key);
        Self { count: rows.len() as u64, root: hash_of(&rows, 0) }
    }

    /// Hands on the rows beneath each prefix that is wanted, as all those above it must be too, and some others.
    pub fn visit<N: NodeSource>(
        &self,
        nodes: &mut N,
        is_wanted: impl Fn(Prefix) -> bool,
        mut visit: impl FnMut(String, RowHash),
    ) -> Result<(), N::Error> {
        self.visit_pages(nodes, is_wanted, |rows| {
            rows.into_iter().for_each(|(id, hash)| visit(id, hash))
        })
    }

    /// As [`Self::visit`], a page at a time.
    pub fn visit_pages<N: NodeSource>(
        &self,
        nodes: &mut N,
        is_wanted: impl Fn(Prefix) -> bool,
        mut visit: impl FnMut(Vec<(String, RowHash)>),
    ) -> Result<(), N::Error> {
        let mut open = vec![(Prefix::ALL, self.root)];
        while let Some((prefix, hash)) = open.pop() {
            match content(nodes, hash)? {
                Content::Page(rows) => visit(rows),
                Content::Branch(branch) => {
                    let (start, children) = (open.len(), prefix.children().zip(branch.children));
                    open.extend(children.filter(|&(prefix, _)| is_wanted(prefix)));
                    open[start..].reverse();
                }
            }
        }
        Ok(())
    }

    /// The branches from the root down to the row `id`, the leaves of its bucket, and its hash.
    #[allow(clippy::type_complexity, reason = "it has one caller")]
    pub(super) fn path_to<N: NodeSource>(
        &self,
        nodes: &mut N,
        id: &str,
    ) -> Result<Option<(Vec<Branch>, Vec<Leaf>, RowHash)>, N::Error> {
        let (key, mut path, mut hash) = (Key::of(id), Vec::new(), self.root);
        loop {
            match content(nodes, hash)? {
                Content::Page(rows) => {
                    let row = borrowed(&rows).find(|&(other, _)| other == id);
                    let mut rows = placed(borrowed(&rows));
                    while let (depth, Some(branch)) =
                        (path.len() as u32, branch_of(&rows, path.len() as u32))
                    {
                        rows.retain(|(other, _)| other.digit(depth) == key.digit(depth));
                        path.push(branch);
                    }
                    return Ok(row.map(|(_, hash)| (path, sorted(&rows), hash)));
                }
                Content::Branch(_) if path.len() == MAX_DEPTH as usize => return Ok(None),
                Content::Branch(branch) => {
                    hash = branch.children[key.digit(path.len() as u32)];
                    path.push(*branch);
                }
            }
        }
    }

    /// The tree in which each of `rows` has its hash, or is gone if it has none. Of a repeated id the last counts.
    pub fn update<'a, N: NodeStore>(
        &self,
        nodes: &mut N,
        rows: impl IntoIterator<Item = (&'a str, Option<RowHash>)>,
    ) -> Result<Self, N::Error> {
        let update = |(id, hash)| Update { key: Key::of(id), id, hash };
        let mut updates = Vec::from_iter(rows.into_iter().map(update));
        updates.reverse();
        updates.sort_by_key(|update| (update.key, update.id));
        updates.dedup_by_key(|update| update.id);
        let (root, growth) = apply(nodes, self.root, 0, &updates)?;
        Ok(Self { count: self.count.saturating_add_signed(growth), root })
    }
}

/// The hash of the node that takes the place of `hash`, and how many more rows it has.
fn apply<N: NodeStore>(
    nodes: &mut N,
    hash: Digest,
    depth: u32,
    updates: &[Update<'_>],
) -> Result<(Digest, i64), N::Error> {
    if updates.is_empty() {
        return Ok((hash, 0));
    }
    let mut branch = match take(nodes, hash)? {
        Content::Branch(_) if depth == MAX_DEPTH => return Ok((hash, 0)),
        Content::Branch(branch) => branch,
        Content::Page(old) => {
            let new = merged(&old, updates);
            return Ok((build(nodes, depth, &new)?, new.len() as i64 - old.len() as i64));
        }
    };
    let mut growth = 0;
    for updates in updates.chunk_by(|one, other| one.key.digit(depth) == other.key.digit(depth)) {
        let child = &mut branch.children[updates[0].key.digit(depth)];
        let (hash, more) = apply(nodes, *child, depth + 1, updates)?;
        (*child, growth) = (hash, growth + more);
    }
    branch.count = branch.count.saturating_add_signed(growth);
    if branch.count > PAGE_ROWS as u64 {
        return Ok((put_branch(nodes, &branch)?, growth));
    }
    let mut rows = Vec::new();
    for child in branch.children {
        if let Content::Page(more) = take(nodes, child)? {
            rows.extend(more);
        }
    }
    Ok((build(nodes, depth, &merged(&rows, &[]))?, growth))
}

fn take<N: NodeStore>(nodes: &mut N, hash: Digest) -> Result<Content, N::Error> {
    let content = content(nodes, hash)?;
    if hash != *EMPTY {
        nodes.retire(hash)?;
    }
    Ok(content)
}

/// The rows that are left of `old` after `updates`, in the order of their keys.
fn merged<'a>(old: &'a [(String, RowHash)], updates: &[Update<'a>]) -> Vec<Update<'a>> {
    let old = old.iter().map(|(id, hash)| Update { key: Key::of(id), id, hash: Some(*hash) });
    let mut rows = Vec::from_iter(updates.iter().copied().chain(old));
    rows.sort_by_key(|row| (row.key, row.id));
    rows.dedup_by_key(|row| row.id);
    rows.retain(|row| row.hash.is_some());
    rows
}

fn build<N: NodeStore>(nodes: &mut N, depth: u32, rows: &[Update<'_>]) -> Result<Digest, N::Error> {
    if !is_page(rows.len(), depth) {
        let mut branch = Branch { count: rows.len() as u64, children: [*EMPTY; 16] };
        for rows in rows.chunk_by(|one, other| one.key.digit(depth) == other.key.digit(depth)) {
            branch.children[rows[0].key.digit(depth)] = build(nodes, depth + 1, rows)?;
        }
        return put_branch(nodes, &branch);
    }
    let rows = || rows.iter().filter_map(|row| Some((row.id, row.hash?)));
    let (hash, mut bytes) = (hash_of(&placed(rows()), depth), vec![BUCKET, depth as u8]);
    for (id, RowHash(hash)) in rows() {
        bytes.extend_from_slice(&hash.0);
        bytes.extend_from_slice(&(id.len() as u32).to_be_bytes());
        bytes.extend_from_slice(id.as_bytes());
    }
    if hash != *EMPTY {
        nodes.put(hash, &bytes)?;
    }
    Ok(hash)
}

fn put_branch<N: NodeStore>(nodes: &mut N, branch: &Branch) -> Result<Digest, N::Error> {
    let hash = branch.hash();
    nodes.put(hash, &branch.to_bytes()).map(|()| hash)
}
