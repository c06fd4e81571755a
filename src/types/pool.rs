//! Per-thread pools of buffers, which keep warm paths away from the allocator.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::thread::LocalKey;

/// What one thread may keep of one type. A buffer that does not fit is freed.
const SHELF_BYTES: usize = 4 << 20;

/// One thread's spare values of one type, each with its size.
pub(crate) struct Shelf<T> {
    spares: Vec<(T, usize)>,
    bytes: usize,
}

impl<T> Shelf<T> {
    pub(crate) const fn new() -> RefCell<Self> {
        RefCell::new(Self { spares: Vec::new(), bytes: 0 })
    }
}

/// A value whose allocations are worth keeping.
pub(crate) trait Reusable: Default + 'static {
    /// Where this thread keeps its spares.
    fn shelf() -> &'static LocalKey<RefCell<Shelf<Self>>>;

    /// Empties the value and returns the bytes that it still holds, or `None` to have it freed.
    fn recycle(&mut self) -> Option<usize>;
}

/// A value from this thread's pool, which returns to the pool of the thread that drops it.
pub(crate) struct Pooled<T: Reusable>(Option<T>);

impl<T: Reusable> Default for Pooled<T> {
    #[inline]
    fn default() -> Self {
        let spare = T::shelf().try_with(|shelf| {
            let mut shelf = shelf.borrow_mut();
            let (value, bytes) = shelf.spares.pop()?;
            shelf.bytes -= bytes;
            Some(value)
        });
        Self(Some(spare.ok().flatten().unwrap_or_default()))
    }
}

impl<T: Reusable> Drop for Pooled<T> {
    #[inline]
    fn drop(&mut self) {
        let Some(bytes) = self.recycle() else { return };
        let bytes = bytes + size_of::<T>();
        // While the thread is ending there is no shelf, and the value is simply freed.
        let _ = T::shelf().try_with(|shelf| {
            let mut shelf = shelf.borrow_mut();
            if shelf.bytes + bytes <= SHELF_BYTES {
                shelf.bytes += bytes;
                shelf.spares.extend(self.0.take().map(|value| (value, bytes)));
            }
        });
    }
}

impl<T: Reusable> Deref for Pooled<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.as_ref().expect("only a drop takes the value")
    }
}

impl<T: Reusable> DerefMut for Pooled<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("only a drop takes the value")
    }
}

impl AsRef<[u8]> for Pooled<Vec<u8>> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

macro_rules! reusable_vec {
    ($($item:ty: $kept:expr),*) => {$(
        impl Reusable for Vec<$item> {
            #[inline]
            fn shelf() -> &'static LocalKey<RefCell<Shelf<Self>>> {
                thread_local!(static SHELF: RefCell<Shelf<Vec<$item>>> = const { Shelf::new() });
                &SHELF
            }

            #[inline]
            fn recycle(&mut self) -> Option<usize> {
                // Words are only ever overwritten, and so are kept initialised.
                self.truncate($kept);
                Some(self.capacity() * size_of::<$item>())
            }
        }
    )*};
}

reusable_vec!(u8: 0, u64: usize::MAX);
