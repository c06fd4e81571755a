//! Gets and puts of any number of keys from an iterator, a bounded group at a time.

use arrayvec::ArrayVec;

use super::call::{self, Mode, Request};
use super::{Answer, Codec, Encode, Table, codec};
use crate::dispatch::Flight;
use crate::message::WINDOW;
use crate::routing::Key;
use crate::runtime;
use crate::shard::{Atlas, Kind, Lens, Op, Probe};
use crate::storage::{Scratch, Shape, Sink, Small};
use crate::types::{Error, Pooled, Result};

/// A group of puts is sent when it has this many operations or bytes.
const GROUP_OPERATIONS: usize = 1024;
const GROUP_BYTES: usize = 256 << 10;

/// The callback of a `get_many`, and the position of its next value.
struct Visitor<F> {
    visit: F,
    position: usize,
}

impl<F> Visitor<F> {
    #[inline(always)]
    fn show<V: Codec + ?Sized>(&mut self, answer: Answer<'_, V>) -> Result<()>
    where
        F: FnMut(usize, Option<&V>),
    {
        if answer
            .value_with(
                #[inline(always)]
                |value| (self.visit)(self.position, Some(value)),
            )?
            .is_none()
        {
            (self.visit)(self.position, None);
        }
        self.position += 1;
        Ok(())
    }
}

impl<K: Codec + ?Sized, V: Codec + ?Sized> Table<K, V> {
    /// Lends `visit` the value of each key with the key's position, in order. This is the fastest way
    /// to read. `visit` runs on the calling thread and on copies, and may call the store.
    ///
    /// Keys are drawn from the iterator up to 64 ahead of `visit`.
    #[inline]
    pub fn get_many(
        &self,
        keys: impl IntoIterator<Item: Encode<K>>,
        visit: impl FnMut(usize, Option<&V>),
    ) -> Result<()> {
        call::block_on(self.get_all(Mode::Blocking, keys.into_iter(), visit))
    }

    /// The async twin of [`get_many`](Self::get_many).
    // The iterator is a parameter of its own, here and in `put_many_async`. As a projection it keeps
    // rustc from proving the future `Send` when the iterator has a closure over references.
    #[inline]
    pub async fn get_many_async(
        &self,
        keys: impl IntoIterator<IntoIter = impl Iterator<Item: Encode<K>>>,
        visit: impl FnMut(usize, Option<&V>),
    ) -> Result<()> {
        self.get_all(Mode::Async, keys.into_iter(), visit).await
    }

    async fn get_all(
        &self,
        mode: Mode,
        mut keys: impl Iterator<Item: Encode<K>>,
        visit: impl FnMut(usize, Option<&V>),
    ) -> Result<()> {
        self.check_open(mode)?;
        let mut visitor = Visitor { visit, position: 0 };
        loop {
            let (count, unread) = self.get_window(&mut keys, &mut visitor)?;
            match unread {
                Some(mut flight) => {
                    self.fly(mode, &mut flight).await?;
                    (0..flight.len())
                        .try_for_each(|position| visitor.show(self.answer(&flight, position)?))?;
                }
                None => runtime::end_turn(count).await,
            }
            if count < WINDOW || keys.size_hint().1 == Some(0) {
                return Ok(());
            }
        }
    }

    /// Reads the next window of keys directly. Returns how many there were, and a flight
    /// with those from the first that could not be read so.
    #[inline(never)]
    fn get_window(
        &self,
        keys: &mut impl Iterator<Item: Encode<K>>,
        visitor: &mut Visitor<impl FnMut(usize, Option<&V>)>,
    ) -> Result<(usize, Option<Pooled<Box<Flight>>>)> {
        let keys: ArrayVec<_, WINDOW> = keys.take(WINDOW).collect();
        let read = match self.route().dispatcher.reads_directly {
            true => self.set.with_lens(
                #[inline(always)]
                |lens| self.get_directly(lens, &keys, visitor),
            )?,
            false => 0,
        };
        if read == keys.len() {
            return Ok((read, None));
        }
        let mut flight = Pooled::<Box<Flight>>::default();
        for key in &keys[read..] {
            self.push(&mut flight, Request::new(Kind::Get, key))?;
        }
        Ok((keys.len(), Some(flight)))
    }

    /// Reads keys in stages up to the first that cannot be read directly, and returns their number.
    #[inline(always)]
    fn get_directly(
        &self,
        lens: &Lens,
        keys: &[impl Encode<K>],
        visitor: &mut Visitor<impl FnMut(usize, Option<&V>)>,
    ) -> Result<usize> {
        let (atlas, reader): (&Atlas, _) = (lens, lens.reader());
        let mut staged = ArrayVec::<_, WINDOW>::new();
        for key in keys {
            let encoded = key.encode()?;
            let Key { bytes, hash } =
                atlas.tokenizer.key(codec::checked_key::<K>(encoded.as_ref())?);
            let probe = atlas.probe(atlas.index_of(hash, || (Kind::Get, bytes)), hash, 0);
            staged.push((encoded, probe));
        }
        for (_, probe) in &mut staged {
            probe.prefetch_record(self.shape, false);
        }
        let mut small = Small::default();
        for (read, (encoded, probe)) in staged.iter().enumerate() {
            let key = &encoded.as_ref()[..K::WIDTH.unwrap_or(encoded.as_ref().len())];
            match reader.get_guessed(self.shape, probe, key, &mut small) {
                Some(reply) => visitor.show(Answer::new((reply, small.bytes())))?,
                None if self.get_searching((lens, probe), key, visitor)? => {}
                None => return Ok(read),
            }
        }
        Ok(keys.len())
    }

    /// Reads a key whose record was not guessed, and says whether it could.
    #[inline(never)]
    fn get_searching(
        &self,
        (lens, probe): (&Lens, &Probe<'_>),
        key: &[u8],
        visitor: &mut Visitor<impl FnMut(usize, Option<&V>)>,
    ) -> Result<bool> {
        let (key, mut small) = (&key[..K::WIDTH.unwrap_or(key.len())], Small::default());
        if let Some(reply) =
            lens.reader().read_quickly(self.shape, probe, (Kind::Get, key), &mut small)
        {
            return visitor.show(Answer::new((reply, small.bytes()))).map(|()| true);
        }
        let (op, mut scratch) = (
            Op { kind: Kind::Get, key: self.key(key)?, value: &[], number: 0 },
            Scratch::default(),
        );
        let reply = lens.read(self.shape.layout(), op, &mut scratch);
        reply
            .map(|reply| visitor.show(Answer::new((reply, scratch.bytes()))))
            .transpose()
            .map(|shown| shown.is_some())
    }

    /// Puts each pair. If a key comes twice, its later value stands.
    ///
    /// Each put is atomic by itself. They are sent in groups of up to 1,024, and a failure stops the
    /// call after its group. If any put had been applied by then, the error is [`Error::Partial`].
    #[inline]
    pub fn put_many(
        &self,
        pairs: impl IntoIterator<Item = (impl Encode<K>, impl Encode<V>)>,
    ) -> Result<()> {
        call::block_on(self.put_all(Mode::Blocking, pairs.into_iter()))
    }

    /// The async twin of [`put_many`](Self::put_many).
    #[inline]
    pub async fn put_many_async(
        &self,
        pairs: impl IntoIterator<IntoIter = impl Iterator<Item = (impl Encode<K>, impl Encode<V>)>>,
    ) -> Result<()> {
        self.put_all(Mode::Async, pairs.into_iter()).await
    }

    async fn put_all(
        &self,
        mode: Mode,
        mut pairs: impl Iterator<Item = (impl Encode<K>, impl Encode<V>)>,
    ) -> Result<()> {
        self.check_open(mode)?;
        let mut flight = Pooled::<Box<Flight>>::default();
        let mut blame: fn(Error) -> Error = |error| error;
        loop {
            let is_full = self.load_group(&mut flight, &mut pairs).map_err(blame)?;
            self.fly(mode, &mut flight).await.map_err(blame)?;
            if !is_full {
                return Ok(());
            }
            blame = Error::into_partial;
        }
    }

    /// Returns whether the group filled up before the pairs ran out.
    fn load_group(
        &self,
        flight: &mut Flight,
        pairs: &mut impl Iterator<Item = (impl Encode<K>, impl Encode<V>)>,
    ) -> Result<bool> {
        for (key, value) in pairs {
            self.push(flight, Request::new(Kind::Put, &key).value(&value))?;
            let (operations, bytes) = flight.unlaunched();
            if operations >= GROUP_OPERATIONS || bytes >= GROUP_BYTES {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
